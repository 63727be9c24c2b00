#include "cuda/kernels/products.cu"
#include <cstdio>
#include <vector>
#include <string>
namespace smalti::cuda { void check(cudaError_t s, const char* a){ if(s!=cudaSuccess){printf("FAIL %s %s\n",a,cudaGetErrorString(s));exit(1);} } }
using namespace smalti; using namespace smalti::cuda;
#define C(x) check(x,#x)
__global__ void fill(Stored m, size_t n, unsigned seed){ size_t i=blockIdx.x*256ull+threadIdx.x; if(i>=n)return; uint64_t h=(i+seed*0x51ED27ull)*0x9E3779B97F4A7C15ull; h^=h>>29; h*=0xBF58476D1CE4E5B9ull; h^=h>>32; set_number(m,i,(int)h*0x1p-31f);}
struct S{const char*name;int side,k,stride,in,out,res,gelu;};
__global__ void verify(Stored a,Stored b,Stored y,Stored r,Stored bias,S s,int H,int W,int OH,int OW,int pad,long rows,float*worst){
 long i=(blockIdx.x*256l+threadIdx.x)*1000003l%(rows*s.out); long m=i/s.out;int n=i%s.out;int x=m%OW,yy=m/OW%OH,im=m/OW/OH;double t=0;
 for(int p=0;p<s.k;p++)for(int q=0;q<s.k;q++){int u=yy*s.stride+p-pad,v=x*s.stride+q-pad;if(u<0||v<0||u>=H||v>=W)continue;
  for(int c=0;c<s.in;c++)t+=(double)number_at(a,((long)(im*H+u)*W+v)*s.in+c)*number_at(b,((long)(n*s.k+p)*s.k+q)*s.in+c);}
 t+=number_at(bias,n); if(s.res)t+=number_at(r,i); t=s.gelu?0.5*t*(1+erf(t/sqrt(2.))):fmax(t,0.);
 float e=fabs(t-number_at(y,i))/sqrt(s.k*s.k*s.in/9.); atomicMax((int*)worst,__float_as_int(e==e?e:1e9f));}
int main(int argc,char**argv){
 bool quick=argc>1;
 S all[]={{"stem",224,7,2,0,64},{"1a",56,1,1,256,64},{"1b",56,3,1,64,64},{"1c",56,1,1,64,256,1},{"2s",56,1,1,256,128},{"2a",28,1,1,512,128},{"2b",28,3,1,128,128},{"2c",28,1,1,128,512,1},
 {"3a",14,1,1,1024,256},{"3b",14,3,1,256,256},{"3c",14,1,1,256,1024,1},{"3d",28,1,2,512,1024,1},{"4a",7,1,1,2048,512},{"4b",7,3,1,512,512},{"4c",7,1,1,512,2048,1},{"fc",1,1,1,2048,1000},
 {"qkv",-197,1,1,768,2304},{"proj",-197,1,1,768,768,1},{"up",-197,1,1,768,3072,0,1},{"down",-197,1,1,3072,768,1},{"m1",112,1,1,16,96},{"m2",56,1,1,144,24,1},{"m3",14,1,1,384,64,1},{"odd",13,3,2,24,37,1}};
 size_t N=64<<20; void*a,*b,*y,*r,*sc;float*bias,*worst; for(void**p:{&a,&b,&y,&r,&sc})C(cudaMalloc(p,N*4)); C(cudaMalloc(&bias,65536));C(cudaMalloc(&worst,4));
 cudaStream_t st;C(cudaStreamCreate(&st));cudaEvent_t e0,e1;cudaEventCreate(&e0);cudaEventCreate(&e1);
 for(Format f:{Format::kFloat32,Format::kBfloat16,Format::kFloat16,Format::kTf32}){
  DType d=f==Format::kBfloat16?kBfloat16:f==Format::kFloat16?DType::kFloat16:DType::kFloat32; int per=d==DType::kFloat32?4:8;
  int sd=0; for(void*p:{a,b,r})fill<<<N/256,256,0,st>>>({p,0,d},N,++sd); fill<<<64,256,0,st>>>({bias},16384,9);
  for(int batch:{1,16,32})for(S s:all){ if(!s.in)s.in=per;
   bool sweep=!quick&&(f==Format::kFloat32||f==Format::kBfloat16); if(!sweep&&batch==32)continue;
   int H=s.side<0?1:s.side,W=abs(s.side),pad=s.k/2,OH=(H+2*pad-s.k)/s.stride+1,OW=(W+2*pad-s.k)/s.stride+1; long rows=(long)batch*OH*OW; uint32_t ch=s.in/per,depth=ch*s.k*s.k;
   Product p{.format=f,.window={{H,OH,s.k,s.stride,1,pad,pad},{W,OW,s.k,s.stride,1,pad,pad}},.images=(uint32_t)batch,.chunks=ch,.columns=(uint32_t)s.out,.a={(Chunk*)a,ch},.b={(Chunk*)b,depth},.y={y,s.out,d},
    .epilogue={{bias},{s.res?r:nullptr,s.out,d},{s.gelu?kernels::Function::kGelu:kernels::Function::kClip,0,INFINITY}}};
   std::vector<Shares> cs={{-1}};
   if(sweep)for(int t=0;t<(int)std::size(kTiles);t++)for(int parts:{1,2,3,4,6,8,12,18,24}){long tl=ceil_div(rows,kTiles[t].rows)*ceil_div(s.out,kTiles[t].columns); if(parts>1&&(tl*parts>800||parts*2>(depth+7)/8))continue; cs.push_back({t,parts});}
   for(Shares c:cs){ forced=c; Shares u=shares_of(p); p.b.data=(Chunk*)b;
    cudaMemsetAsync(y,255,rows*s.out*16/per,st);cudaMemsetAsync(worst,0,4,st); multiply(st,p,sc);
    verify<<<8,256,0,st>>>({a,0,d},{b,0,d},p.y,{r,0,d},{bias},s,H,W,OH,OW,pad,rows,worst); float w; C(cudaMemcpyAsync(&w,worst,4,cudaMemcpyDefault,st));C(cudaStreamSynchronize(st));
    int reps=batch==1?20:4; cudaGraph_t g;cudaGraphExec_t x; C(cudaStreamBeginCapture(st,cudaStreamCaptureModeThreadLocal));
    for(int i=0;i<reps;i++){p.b.data=(Chunk*)b+(size_t)i*depth*s.out;multiply(st,p,sc);} C(cudaStreamEndCapture(st,&g));C(cudaGraphInstantiate(&x,g,0));
    float best=1e9; for(int i=0;i<3;i++){cudaEventRecord(e0,st);C(cudaGraphLaunch(x,st));cudaEventRecord(e1,st);C(cudaStreamSynchronize(st));float ms;cudaEventElapsedTime(&ms,e0,e1);best=std::min(best,ms);}
    cudaGraphExecDestroy(x);cudaGraphDestroy(g);
    printf("%d %d %s %ld %d %d %d %d %ld %.2f %.1f %.2g\n",(int)f,batch,s.name,rows,s.out,(depth+7)/8,c.tile<0,u.tile,u.parts,best*1e3/reps,2.*rows*s.out*depth*per/(best/reps*1e9),w);
   }}}
}
